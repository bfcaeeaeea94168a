from django.urls import path
from drf_spectacular.views import SpectacularAPIView, SpectacularSwaggerSplitView

from assistant.api import ag_ui, approvals, attachments, feedback, resources, tokens, turns

urlpatterns = [
    path("conversations/", resources.Conversations.as_view()),
    path("conversations/attachments/", turns.SendFiles.as_view()),
    path("conversations/<uuid:id>/", resources.OneConversation.as_view()),
    path("conversations/<uuid:id>/messages/", turns.Send.as_view()),
    path("conversations/<uuid:id>/messages/attachments/", turns.SendFiles.as_view()),
    path("conversations/<uuid:id>/retry/", turns.Retry.as_view()),
    path("conversations/<uuid:id>/edit/", turns.EditMessage.as_view()),
    path("conversations/<uuid:id>/edit/attachments/", turns.EditWithFiles.as_view()),
    path("conversations/<uuid:id>/branches/", resources.Branches.as_view()),
    path("approvals/", approvals.Approvals.as_view()),
    path("approvals/summary/", approvals.Summary.as_view()),
    path("approvals/<uuid:id>/", approvals.Approval.as_view()),
    path("turns/", turns.Started.as_view()),
    path("turns/<uuid:id>/events/", turns.Events.as_view()),
    path("turns/<uuid:id>/cancel/", turns.Cancel.as_view()),
    path("turns/<uuid:id>/wrong-tools/", feedback.WrongTools.as_view()),
    path("attachments/<uuid:id>/", attachments.AttachmentDownload.as_view()),
    path("ag-ui/", ag_ui.Run.as_view()),
    path("me/", resources.Me.as_view()),
    path("tools/", resources.Tools.as_view()),
    path("tokens/", tokens.TokensView.as_view()),
    path("tokens/<int:id>/", tokens.TokenView.as_view()),
    path("schema/", SpectacularAPIView.as_view(), name="schema"),
    path("docs/", SpectacularSwaggerSplitView.as_view(), name="api-docs"),
]
