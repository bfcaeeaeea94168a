from django.urls import path

from assistant.pages import views

urlpatterns = [
    path("", views.chat, name="chat"),
    path("approvals/", views.inbox, name="inbox"),
    path("routines/", views.routines),
    path("shared/<uuid:share_id>/", views.shared),
    path("c/<uuid:conversation_id>/", views.chat, name="chat"),
    path("c/<uuid:conversation_id>/export/", views.ExportView.as_view()),
]
