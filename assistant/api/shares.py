"""Sharing a read-only snapshot of a conversation, and reading one."""

from typing import Any
from uuid import UUID

from django.http import StreamingHttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from assistant.api.attachments import AS_IMAGE, download
from assistant.api.base import user_of, valid
from assistant.api.limits import LimitedView
from assistant.api.serializers import Input
from assistant.conversations.access import access_conversation
from assistant.models import Share
from assistant.sharing import shares, snapshots
from tools.results.parts import BYTES

NOT_KEPT = {"Cache-Control": "private, no-store"}


class ShareContentSerializer(Input):
    with_results = serializers.BooleanField(
        default=False, help_text="Include files, and the calls' arguments and results."
    )


class NewShareSerializer(ShareContentSerializer):
    groups = serializers.ListField(
        child=serializers.CharField(max_length=150),
        required=False,
        allow_empty=False,
        max_length=100,
        help_text="The names of the groups that may read it. Absent: everyone who is signed in.",
    )
    digest = serializers.CharField(
        default="", help_text="A preview's, so that a conversation that has changed gets 409."
    )

    def validate(self, fields: dict[str, Any]) -> dict[str, Any]:
        """Refuse unknown fields, since a misspelt `groups` would share with everyone."""
        if unknown := set(self.initial_data) - set(self.fields):
            raise serializers.ValidationError(f"There is no field called {min(unknown)[:150]!r}.")
        return fields


class ShareSerializer(serializers.ModelSerializer[Share]):
    url = serializers.SerializerMethodField()
    groups = serializers.ListField(child=serializers.CharField(), source="group_names")

    class Meta:
        model = Share
        fields = ["id", "url", "created", "everyone", "groups", "with_results"]

    def get_url(self, share: Share) -> str:
        return str(self.context["request"].build_absolute_uri(f"/shared/{share.pk}/"))


class SharesSerializer(serializers.Serializer[Any]):
    results = ShareSerializer(many=True)
    your_groups = serializers.ListField(child=serializers.CharField())


class SnapshotSerializer(serializers.Serializer[Any]):
    title = serializers.CharField()
    messages = serializers.SerializerMethodField()

    def get_messages(self, snapshot: snapshots.Snapshot) -> list[snapshots.SharedMessage]:
        return snapshot["messages"]


class SharePreviewSerializer(SnapshotSerializer):
    digest = serializers.CharField()


class SharedSerializer(SnapshotSerializer):
    id = serializers.UUIDField()
    owner = serializers.CharField()
    created = serializers.DateTimeField()
    with_results = serializers.BooleanField()


class Shares(LimitedView):
    @extend_schema(responses=SharesSerializer)
    def get(self, request: Request, id: UUID) -> Response:
        """List a conversation's shared snapshots, newest first, and the names of your groups."""
        user = user_of(request)
        made = access_conversation(user, id).shares.defer("snapshot").order_by("-created")
        listing = {
            "results": made,
            "your_groups": user.groups.order_by("name").values_list("name", flat=True),
        }
        return Response(SharesSerializer(listing, context={"request": request}).data)

    @extend_schema(request=NewShareSerializer, responses={201: ShareSerializer})
    def post(self, request: Request, id: UUID) -> Response:
        """Share a read-only snapshot of the conversation's current branch.

        Repeating the request returns the same share.
        """
        user = user_of(request)
        access_conversation(user, id)
        fields = valid(NewShareSerializer, request.data)
        share = shares.create(user, id, groups=fields.pop("groups", None), **fields)
        return Response(ShareSerializer(share, context={"request": request}).data, status=201)


class SharePreview(LimitedView):
    @extend_schema(parameters=[ShareContentSerializer], responses=SharePreviewSerializer)
    def get(self, request: Request, id: UUID) -> Response:
        """Preview the snapshot that sharing the conversation now would show. Nothing is saved."""
        conversation = access_conversation(user_of(request), id)
        asked = valid(ShareContentSerializer, request.query_params)
        snapshot = snapshots.take(conversation, **asked)
        preview = {**snapshot, "digest": snapshots.digest_of(snapshot)}
        return Response(SharePreviewSerializer(preview).data)


class OneShare(LimitedView):
    @extend_schema(responses=SharedSerializer)
    def get(self, request: Request, id: UUID) -> Response:
        """Read a snapshot of a conversation that is shared with you."""
        share = shares.access_share(user_of(request), id)
        about = {
            "id": share.pk,
            "owner": share.conversation.user.username,
            "created": share.created,
            "with_results": share.with_results,
        }
        return Response(SharedSerializer(share.snapshot | about).data, headers=NOT_KEPT)

    @extend_schema(responses={204: None})
    def delete(self, request: Request, id: UUID) -> Response:
        """Revoke a snapshot that you shared, so that nobody can read it any more."""
        shares.revoke(user_of(request), id)
        return Response(status=204)


class SharedFileDownload(LimitedView):
    @extend_schema(parameters=[AS_IMAGE], responses={(200, BYTES): OpenApiTypes.BINARY})
    def get(self, request: Request, id: UUID, file: UUID) -> StreamingHttpResponse:
        """Download a file or a tool's whole result from a shared conversation."""
        return download(shares.access_file(user_of(request), id, file), request)
