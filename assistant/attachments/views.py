from typing import cast
from uuid import UUID

from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404
from django.utils.http import content_disposition_header
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.views import APIView

from assistant.models import Attachment
from tools.models import User

BYTES = "application/octet-stream"


class AttachmentDownload(APIView):
    @extend_schema(responses={(200, BYTES): OpenApiTypes.BINARY})
    def get(self, request: Request, id: UUID) -> HttpResponse:
        """Download a file that you attached, exactly as you sent it."""
        own = Attachment.objects.filter(message__conversation__user=cast(User, request.user))
        attachment = get_object_or_404(own.only("name", "file"), id=id)
        try:
            with attachment.file.open() as stored:
                content = stored.read()
        except FileNotFoundError:
            raise Http404("The file is no longer in storage.") from None
        # Never the file's own type: a browser would run an HTML or SVG file as this site.
        headers = {
            "Content-Disposition": content_disposition_header(True, attachment.name),
            "Cache-Control": "private, no-store",
        }
        return HttpResponse(content, content_type=BYTES, headers=headers)
