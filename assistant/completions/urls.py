from django.urls import path

from assistant.completions import views

urlpatterns = [
    path("chat/completions", views.Completions.as_view()),
    path("models", views.Models.as_view()),
    path("models/<path:model_name>", views.Models.as_view()),
]
