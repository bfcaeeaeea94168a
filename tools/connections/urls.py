from django.urls import path

from tools.connections import views

urlpatterns = [
    path("", views.overview, name="connections"),
    path("<int:source_id>/connect/", views.connect, name="connect"),
    path("<int:source_id>/disconnect/", views.disconnect, name="disconnect"),
    path("<int:source_id>/client.json", views.client_document, name="client_document"),
    # The last part differs for each authorization server, so that one can't pose as another.
    path("<int:source_id>/callback/<str:issuer>/", views.callback),
]
