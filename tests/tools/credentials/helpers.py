from tests.tools.sources.helpers import call
from tools.admin.credentials import CredentialForm
from tools.models import Credential, Source, Tool

SECRET = "open/sesame+1"


def desk(backend):
    source = Source.objects.create(name="desk", kind="http", url=backend.url)
    Tool.objects.create(source=source, name="find", name_at_source="find", read_only=True)
    return source


def form_for(source, **fields):
    credential = Credential.objects.filter(source=source).first() or Credential()
    credential.source = source
    return CredentialForm(fields, instance=credential)


def enter(source, **fields):
    return form_for(source, **fields).save()


def sent(backend, header="Authorization", *, user=None):
    result = call("find", user=user)
    assert result.state == "done", result.text
    return backend.hits[-1].headers[header]
