"""A small catalogue, really embedded, and a user who may use all of it."""

import asyncio

from django.contrib.auth.models import Group
from django.utils import timezone

from selection.offer import Limits, Utterance, select_tools, warm_up
from selection.refresh import embed_pending
from tests.support.rows import new_conversation
from tools.models import Call, Source, Tool, User
from tools.permissions import permitted_tools

CATALOGUE = {
    "city_clock": "Tell the current time in a city.",
    "weather_forecast": "Forecast rain, wind and temperature for a place.",
    "convert_currency": "Convert an amount of money between two currencies.",
    "translate_text": "Translate text into another language.",
    "send_mail": "Send an email to someone.",
    "search_orders": "Search a customer's orders.",
    "book_room": "Reserve a meeting room in the office.",
    "restart_server": "Reboot a machine in the data centre.",
    "rotate_certificate": "Replace an expiring TLS certificate.",
    "request_leave": "Ask for days off work.",
    "file_expense": "Claim back the cost of a receipt.",
    "merge_branch": "Merge one git branch into another.",
    "run_pipeline": "Start a continuous integration build.",
    "resize_image": "Scale a picture to a width and height.",
    "transcribe_audio": "Turn a recording of speech into text.",
    "track_parcel": "Show where a shipment is.",
    "stock_quote": "Give the share price of a listed company.",
    "plan_route": "Give driving directions between two addresses.",
    "suggest_recipe": "Suggest a dish to cook from some ingredients.",
    "play_song": "Play music on the speaker.",
    "dim_lights": "Change the brightness of the lamps.",
    "print_document": "Send a file to the printer.",
    "reset_password": "Unlock an account whose password was forgotten.",
    "define_word": "Give a word's dictionary meaning.",
    "football_scores": "Give the results of football matches.",
    "solve_equation": "Solve an algebraic equation.",
    "water_plants": "Switch on the garden sprinklers.",
    "count_calories": "Give the nutrition facts of a food.",
    "shorten_link": "Make a short URL.",
    "zorp": "Internal utility.",
}


class Shelf:
    def __init__(self):
        self.source = Source.objects.create(name="shelf")
        self.group = Group.objects.create(name="shelf")
        self.user = self.member("alice")
        self.add(CATALOGUE)
        embed_pending()
        asyncio.run(warm_up())

    def member(self, name, **fields):
        user = User.objects.create(username=name, **fields)
        user.groups.add(self.group)
        return user

    def add(self, descriptions, **fields):
        tools = Tool.objects.bulk_create(
            Tool(source=self.source, name=name, name_at_source=name, description=about, **fields)
            for name, about in descriptions.items()
        )
        self.group.tools.add(*tools)

    def selecting(self, *said, user=None, previous=(), **model):
        dialogue = [Utterance("user", each) if isinstance(each, str) else each for each in said]
        user = user or self.user
        permitted = permitted_tools(user)
        limits = Limits.for_model(**{"max_tools": 128, "context_tokens": 200_000} | model)
        return select_tools(
            permitted=permitted,
            dialogue=dialogue,
            previous=previous,
            limits=limits,
            user_id=user.pk,
        )

    def offer(self, *said, **options):
        return asyncio.run(self.selecting(*said, **options))

    def sent(self, *said, **options):
        return [tool.name for tool in self.offer(*said, **options).tools]

    def called(self, name, *, after, user=None, **fields):
        """Store a conversation in which a message led to a call."""
        user = user or self.user
        conversation = new_conversation(user)
        turn = conversation.turns.create(user=user, lease_until=timezone.now())
        asked = conversation.messages.create(turn=turn, role="user", text=after)
        reply = conversation.messages.create(turn=turn, role="assistant", parent=asked.id)
        return Call.objects.create(
            user=user,
            tool=Tool.objects.filter(name=name).first(),
            name=name,
            workspace=conversation.workspace,
            turn=turn.pk,
            reply=reply.id,
            **{"state": Call.State.DONE} | fields,
        )
