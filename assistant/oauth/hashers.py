from django.contrib.auth.hashers import PBKDF2PasswordHasher


class ClientSecretHasher(PBKDF2PasswordHasher):
    """A quick hash for clients' secrets, which are long and random.

    Anyone may register a client, so a slow one would let strangers keep the server busy.
    """

    algorithm = "client_secret"
    iterations = 1
