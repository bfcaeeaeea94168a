"""A user's routines and their runs, and where the user's notices go."""

from typing import Any
from uuid import UUID

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db.models import OuterRef, QuerySet, Subquery
from django.utils import timezone
from drf_spectacular.utils import extend_schema
from rest_framework import generics, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from assistant.api.base import Pages, holding_token, user_of, valid
from assistant.api.limits import LimitedView
from assistant.api.serializers import Input
from assistant.models import Routine, Run, Subscription
from assistant.notices.outbox import destinations_of
from assistant.routines import editing, schedules, triggers
from assistant.routines.access import access_routine, may_have_routines
from tools.models import User
from tools.schemas.limits import validate_limits

LARGEST_ID = 2**31 - 1


class AllowSerializer(Input):
    id = serializers.IntegerField(read_only=True)
    tools = serializers.ListField(child=serializers.CharField(), allow_empty=False, max_length=100)
    arguments = serializers.JSONField(
        validators=[validate_limits],
        help_text="Every argument that a call may have, each with a JSON Schema. {} is any value.",
    )
    per_day = serializers.IntegerField(default=100, min_value=1, max_value=LARGEST_ID)

    def to_representation(self, row: Any) -> dict[str, Any]:
        tools = [tool.name for tool in row.tools.all()]
        return {"id": row.pk, "tools": tools, "arguments": row.arguments, "per_day": row.per_day}


class RoutineSerializer(serializers.ModelSerializer[Routine]):
    id = serializers.UUIDField(source="pk", read_only=True)
    text = serializers.CharField(max_length=settings.TOOLCRIB_MAX_MESSAGE_CHARACTERS)
    schedule_in_words = serializers.SerializerMethodField()
    allow = serializers.ListField(child=AllowSerializer(), required=False, max_length=100)
    destination = serializers.IntegerField(
        source="destination_id", required=False, allow_null=True, max_value=LARGEST_ID
    )
    hook_url = serializers.SerializerMethodField(help_text="Given once, when it is made.")
    has_hook_secret = serializers.SerializerMethodField()
    last_state = serializers.CharField(read_only=True, allow_null=True, help_text="Its last run's.")

    class Meta:
        model = Routine
        read_only_fields = ["next_run", "paused_because", "paused_by_admin"]
        fields = [
            *("id", "name", "text", "model", "assistant", "schedule", "schedule_in_words"),
            *("on_webhook", "hook_url", "hook_secret", "has_hook_secret", "allow", "enabled"),
            *("notify", "destination", "last_state", *read_only_fields),
        ]
        extra_kwargs = {"hook_secret": {"write_only": True}}

    def validate_schedule(self, schedule: str) -> str:
        if schedule:
            schedules.check(schedule)
        return schedule

    def validate_allow(self, entries: list[Any]) -> list[Any]:
        """Validate each allowance in full. A PATCH would otherwise make its fields optional."""
        return [valid(AllowSerializer, entry) for entry in entries]

    def get_schedule_in_words(self, routine: Routine) -> str:
        return schedules.in_words(routine.schedule)

    def get_has_hook_secret(self, routine: Routine) -> bool:
        return bool(routine.hook_secret)

    def get_hook_url(self, routine: Routine) -> str | None:
        return self.context.get("hook_url")

    def to_representation(self, routine: Routine) -> dict[str, Any]:
        vars(routine)["allow"] = routine.workspace.allowances.all()
        return super().to_representation(routine)


class RoutinesSerializer(serializers.Serializer[Any]):
    results = RoutineSerializer(many=True)
    may_create = serializers.BooleanField()
    time_zone = serializers.CharField(help_text="The one that your schedules are read in.")


class RunSerializer(serializers.ModelSerializer[Run]):
    conversation = serializers.UUIDField(source="conversation_id", allow_null=True)

    class Meta:
        model = Run
        fields = ["id", "trigger", "state", "conversation", "error", "created", "ended"]


class HookSerializer(Input):
    hook_url = serializers.CharField()


class ScheduleSerializer(Input):
    schedule = serializers.CharField(max_length=200, validators=[schedules.check])


class TimesSerializer(serializers.Serializer[Any]):
    times = serializers.ListField(child=serializers.DateTimeField())


class DestinationSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField()
    name = serializers.CharField()


class NoticesSerializer(serializers.Serializer[Any]):
    destination = serializers.IntegerField(allow_null=True, max_value=LARGEST_ID)
    destinations = DestinationSerializer(many=True, read_only=True)


def _listed(user: User) -> QuerySet[Routine]:
    last = Run.objects.filter(routine=OuterRef("pk")).order_by("-created").values("state")[:1]
    routines = user.routines.annotate(last_state=Subquery(last))
    return routines.prefetch_related("workspace__allowances__tools")


def _shown(routine: Routine, hook_url: str | None = None, *, status: int = 200) -> Response:
    whole = _listed(routine.user).filter(pk=routine.pk).first() or routine
    return Response(RoutineSerializer(whole, context={"hook_url": hook_url}).data, status=status)


def _fields(request: Request, *, partial: bool = False) -> dict[str, Any]:
    serializer = RoutineSerializer(data=request.data, partial=partial)
    serializer.is_valid(raise_exception=True)
    return dict(serializer.validated_data)


class Routines(LimitedView):
    @extend_schema(responses=RoutinesSerializer, operation_id="routines_list")
    def get(self, request: Request) -> Response:
        """List your routines: saved messages that are sent on a schedule or by a webhook."""
        user = user_of(request)
        about = {"may_create": may_have_routines(user), "time_zone": schedules.zone_of(user)}
        return Response(RoutinesSerializer({"results": _listed(user), **about}).data)

    @extend_schema(request=RoutineSerializer, responses={201: RoutineSerializer})
    def post(self, request: Request) -> Response:
        """Create a routine. Its webhook's URL, if it has one, is shown only in this response."""
        fields = _fields(request)
        with holding_token(request) as tokens:
            routine, hook_url = editing.create(user_of(request), fields)
            routine.tokens.add(*tokens)
        return _shown(routine, hook_url, status=201)


class OneRoutine(LimitedView):
    @extend_schema(responses=RoutineSerializer)
    def get(self, request: Request, id: UUID) -> Response:
        """Read one of your routines."""
        return _shown(access_routine(user_of(request), id))

    @extend_schema(request=RoutineSerializer, responses=RoutineSerializer)
    def patch(self, request: Request, id: UUID) -> Response:
        """Change, pause or resume a routine. `allow` replaces all of its allowances."""
        routine, fields = access_routine(user_of(request), id), _fields(request, partial=True)
        with holding_token(request) as tokens:
            routine, hook_url = editing.change(routine, fields)
            routine.tokens.add(*tokens)
        return _shown(routine, hook_url)

    @extend_schema(responses={204: None})
    def delete(self, request: Request, id: UUID) -> Response:
        """Delete a routine, and stop any run. Its runs' conversations stay."""
        editing.delete(access_routine(user_of(request), id))
        return Response(status=204)


class RunNow(LimitedView):
    @extend_schema(request=None, responses={202: RunSerializer})
    def post(self, request: Request, id: UUID) -> Response:
        """Queue a run of the routine now. If a manual run is already queued, return that run."""
        run = triggers.run_now(access_routine(user_of(request), id))
        return Response(RunSerializer(run).data, status=202)


class Runs(LimitedView, generics.ListAPIView[Run]):
    """A routine's runs, the newest first."""

    queryset = Run.objects.none()  # Tells OpenAPI the model.
    serializer_class = RunSerializer
    pagination_class = Pages

    def get_queryset(self) -> QuerySet[Run]:
        routine = access_routine(user_of(self.request), self.kwargs["id"])
        return routine.runs.defer("body").order_by("-created")


class Hook(LimitedView):
    @extend_schema(request=None, responses=HookSerializer)
    def post(self, request: Request, id: UUID) -> Response:
        """Give the routine's webhook a new secret URL. The old URL stops working at once."""
        routine = access_routine(user_of(request), id)
        with holding_token(request) as tokens:
            hook_url = editing.replace_hook(routine)
            routine.tokens.add(*tokens)
        return Response({"hook_url": hook_url})


class Times(LimitedView):
    @extend_schema(parameters=[ScheduleSerializer], responses=TimesSerializer)
    def get(self, request: Request) -> Response:
        """List the next three times at which a cron schedule would run, in your time zone."""
        schedule = valid(ScheduleSerializer, request.query_params)["schedule"]
        zone = schedules.zone_of(user_of(request))
        times = schedules.next_times(schedule, zone, after=timezone.now(), count=3)
        return Response(TimesSerializer({"times": times}).data)


class Notices(LimitedView):
    @extend_schema(responses=NoticesSerializer)
    def get(self, request: Request) -> Response:
        """Read the chat or mail destination of your notifications, and those you may choose."""
        mine = destinations_of(user := user_of(request))
        chosen = mine.filter(subscription__user=user).values_list("pk", flat=True).first()
        return Response({"destination": chosen, "destinations": list(mine.values("id", "name"))})

    @extend_schema(request=NoticesSerializer, responses=NoticesSerializer)
    def put(self, request: Request) -> Response:
        """Choose the destination of your notifications. Send null to have none."""
        user, id = user_of(request), valid(NoticesSerializer, request.data)["destination"]
        if id is None:
            Subscription.objects.filter(user=user).delete()
        elif destination := destinations_of(user).filter(pk=id).first():
            Subscription.objects.update_or_create(user=user, defaults={"destination": destination})
        else:
            raise ValidationError({"destination": ["You have no such destination."]})
        return self.get(request)
