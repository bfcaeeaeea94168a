"""Making, reading and revoking shares. Forbidden and missing look alike."""

from collections.abc import Collection
from uuid import UUID

from django.contrib.auth.models import Group
from django.db.models import Q, QuerySet
from django.db.models.functions import Now

from assistant.conversations.access import access_conversation
from assistant.models import Share
from assistant.sharing import snapshots
from tools import db
from tools.errors import Conflict, NotFound
from tools.models import StoredItem, User
from tools.results.storage import items_in

MOST_PER_CONVERSATION = 20
MISSING = "This link was revoked, or isn't shared with you."


def create(
    user: User, id: UUID, *, groups: Collection[str] | None, with_results: bool, digest: str
) -> Share:
    """Share a snapshot of the user's conversation with these groups, or with everyone if None.

    A `digest`, if given, must match the snapshot's, so that only what was previewed is shared.
    Sharing the same content with the same people again returns the existing share. A name that is
    no group's admits nobody. It is not refused, as that would tell which groups exist.
    """
    with db.user_lock(user.pk):
        conversation = access_conversation(user, id)
        snapshot = snapshots.take(conversation, with_results=with_results)
        actual = snapshots.digest_of(snapshot)
        if digest and digest != actual:
            raise Conflict("The conversation has changed since the preview. Look at it again.")
        terms = {"digest": actual, "with_results": with_results, "everyone": groups is None}
        terms["group_names"] = names = sorted(set(groups or ()))
        if share := conversation.shares.filter(**terms).defer("snapshot").first():
            share.groups.set(Group.objects.filter(name__in=names))
            return share
        if conversation.shares.count() >= MOST_PER_CONVERSATION:
            raise Conflict(f"A conversation may have {MOST_PER_CONVERSATION} links. Revoke one.")
        share = conversation.shares.create(snapshot=snapshot, **terms)
        share.groups.set(Group.objects.filter(name__in=names))
        shown = items_in(id).filter(pk__in=snapshots.file_ids(snapshot))
        share.files.set(shown.only("pk"))
    return share


def access_share(user: User, id: UUID) -> Share:
    """Fetch a shared conversation that the user may read, or raise NotFound."""
    if (share := _readable_by(user).filter(pk=id).first()) is None:
        raise NotFound(MISSING)
    return share


def access_file(user: User, id: UUID, file: UUID) -> StoredItem:
    """Fetch a file from a shared conversation that the user may read, or raise NotFound."""
    share = _readable_by(user).filter(pk=id).defer("snapshot").first()
    if share is None or (item := share.files.defer("text").filter(pk=file).first()) is None:
        raise NotFound("There is no such file.")
    return item


def revoke(user: User, id: UUID) -> None:
    """Delete a share of one of the user's own conversations."""
    if not Share.objects.filter(pk=id, conversation__user=user).only("pk").delete()[0]:
        raise NotFound(MISSING)


def _readable_by(user: User) -> QuerySet[Share]:
    """The shares that the user made or may read, except those whose owner has lost access."""
    through_groups = Share.objects.filter(groups__user=user)
    return (
        Share.objects.filter(
            Q(everyone=True) | Q(conversation__user=user) | Q(pk__in=through_groups),
            conversation__user__is_active=True,
        )
        .exclude(conversation__user__access_until__lte=Now())
        .select_related("conversation__user")
    )
