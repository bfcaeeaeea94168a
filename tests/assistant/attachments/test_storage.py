"""Stored files reach the model and their owner, and go when their conversation does."""

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone
from rest_framework.test import APIRequestFactory, force_authenticate

from assistant.attachments.storage import files_of, store_uploads
from assistant.attachments.uploads import read_uploads
from assistant.attachments.views import AttachmentDownload
from assistant.models import Conversation, Message, Turn
from assistant.providers.environment import environment_model
from tests.assistant.attachments.samples import image
from tools.models import User

PAGE = b"<script>alert(1)</script>\r\n"


@pytest.fixture(scope="module")
def uploads():
    files = [SimpleUploadedFile('pagé".html', PAGE), SimpleUploadedFile("a.bmp", image("BMP"))]
    return read_uploads(files, model=environment_model("anthropic:scripted"))


@pytest.fixture
def message(db, settings, tmp_path, uploads):
    settings.MEDIA_ROOT = tmp_path
    user = User.objects.create(username="owner")
    conversation = Conversation.objects.create(user=user)
    turn = Turn.objects.create(user=user, conversation=conversation, lease_until=timezone.now())
    message = Message.objects.create(conversation=conversation, turn=turn, role="user")
    store_uploads(uploads, message=message)
    return message


def stored(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def download(attachment, user):
    request = APIRequestFactory().get("/")
    force_authenticate(request, user)
    return AttachmentDownload.as_view()(request, id=attachment.id)


def test_the_model_is_sent_what_was_read(message, uploads):
    assert files_of(message.conversation_id) == {message.number: [u.file for u in uploads]}


def test_only_the_owner_downloads_a_file_and_never_as_a_page(message):
    page = message.attachments.first()
    admin = User.objects.create(username="root", is_superuser=True, is_staff=True)

    response = download(page, message.conversation.user)

    assert (response.content, response["Content-Type"]) == (PAGE, "application/octet-stream")
    assert response["Content-Disposition"].startswith("attachment;")
    assert (download(page, admin).status_code, download(page, None).status_code) == (404, 401)


@pytest.mark.parametrize("owner", [Conversation, User])
def test_files_are_deleted_with_their_owner_once_that_is_committed(
    message, owner, tmp_path, django_capture_on_commit_callbacks
):
    with django_capture_on_commit_callbacks(execute=True):
        owner.objects.all().delete()
        assert len(stored(tmp_path)) == 3

    assert stored(tmp_path) == []


def test_a_file_lost_from_storage_does_not_end_the_conversation(message, tmp_path):
    for path in stored(tmp_path):
        path.unlink()

    page, picture = files_of(message.conversation_id)[message.number]

    assert page.text and (picture.name, picture.data) == ("a.bmp", b"")
    assert download(message.attachments.first(), message.conversation.user).status_code == 404
