"""Downloading a stored file or result."""

from uuid import UUID

from django.http import Http404, StreamingHttpResponse
from django.shortcuts import get_object_or_404
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.request import Request

from assistant.api.base import user_of
from assistant.api.limits import LimitedView
from assistant.attachments.downloads import as_download, chunks_of
from tools.calls.inbox import is_file_to_approve
from tools.models import StoredItem
from tools.results.parts import BYTES
from tools.results.storage import downloadable_by

AS_IMAGE = OpenApiParameter("as", enum=["image"], description="The image as models are sent it.")


class AttachmentDownload(LimitedView):
    @extend_schema(parameters=[AS_IMAGE], responses={(200, BYTES): OpenApiTypes.BINARY})
    def get(self, request: Request, id: UUID) -> StreamingHttpResponse:
        """Download, byte for byte, a file that you attached, or a tool's file or long result.

        A second approver may also download what a call would send, for as long as it waits.
        """
        user = user_of(request)
        item = downloadable_by(user.pk).filter(id=id).first()
        if item is None:
            if not is_file_to_approve(id, approver=user):
                raise Http404("There is no such file.")
            item = get_object_or_404(StoredItem.objects.defer("text"), id=id)
        return download(item, request)


def download(item: StoredItem, request: Request) -> StreamingHttpResponse:
    """Send a stored item as a file or, if the request asks for that, as an image."""
    # Never the type that a file claims: a browser would run HTML or SVG as this site.
    file, media_type, size = item.content, BYTES, item.size
    if request.query_params.get("as") == "image":
        if not item.sent_type.startswith("image/"):
            raise Http404("The file is not an image that can be shown.")
        file, media_type, size = item.sent, item.sent_type, item.sent_size
    try:
        opened = file.storage.open(str(file.name))
    except FileNotFoundError:
        raise Http404("The file is no longer in storage.") from None
    response = as_download(chunks_of(opened), name=item.name, media_type=media_type)
    response["Content-Length"] = size
    return response
