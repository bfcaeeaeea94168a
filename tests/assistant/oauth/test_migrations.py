from django.core.management import call_command


def test_our_migrations_fit_the_installed_toolkit(db):
    """If this fails after an upgrade of it, add its changes to assistant/oauth/migrations."""
    call_command("makemigrations", "oauth2_provider", check=True, dry_run=True)
