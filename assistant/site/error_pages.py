"""Error responses: an HTML page for browsers, and JSON for programs."""

from collections.abc import Callable

from django.conf import settings
from django.core.exceptions import DisallowedHost, RequestDataTooBig, TooManyFilesSent
from django.http import HttpRequest, HttpResponse, HttpResponseNotAllowed, JsonResponse
from django.template.loader import render_to_string

from assistant.completions.errors import shaped_for

Responder = Callable[[HttpRequest], HttpResponse]


def error_response(request: HttpRequest, status: int, title: str, detail: str) -> HttpResponse:
    for_a_program = request.path_info.startswith(("/api/", "/v1/")) or not request.accepts(
        "text/html"
    )
    if for_a_program:
        return JsonResponse(
            shaped_for(request.path_info, status, {"detail": detail}), status=status
        )
    # Showing who is signed in takes the database, which may be what failed.
    visitor = request if status < 500 else None
    page = render_to_string("error.html", {"title": title, "detail": detail}, visitor)
    return HttpResponse(page, status=status)


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    match exception:
        case DisallowedHost():
            detail = (
                "Toolcrib has not been told that it goes by this name. Whoever runs it can set "
                "TOOLCRIB_URL to the address that people open, or list further names in "
                "TOOLCRIB_ALLOWED_HOSTS."
            )
        case TooManyFilesSent():
            detail = f"A message may have {settings.TOOLCRIB_MAX_ATTACHMENTS} files at most."
        case RequestDataTooBig():
            detail = "The request is too large. Send less text."
        case _:
            detail = "The request could not be read, or asks for something that isn't offered."
    return error_response(request, 400, "Bad request", detail)


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    detail = "Your account doesn't have the right to do this. An admin can give it to you."
    return error_response(request, 403, "Not allowed", detail)


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    detail = (
        "Nothing was done. Either someone has signed in or out since the page was opened, or the "
        "browser blocks this site's cookies. Go back, reload the page and try again."
    )
    return error_response(request, 403, "That page was out of date", detail)


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    detail = "There is nothing at this address. It may have been deleted, or be someone else's."
    return error_response(request, 404, "Not found", detail)


def server_error(request: HttpRequest) -> HttpResponse:
    detail = "Toolcrib failed to answer, and has logged why. If it happens again, tell an admin."
    return error_response(request, 500, "Something went wrong", detail)


def explain_wrong_methods(get_response: Responder) -> Responder:
    """Middleware that replaces Django's empty 405 response with an error page or JSON."""

    def respond(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        if not isinstance(response, HttpResponseNotAllowed):
            return response
        detail = f"This address takes only {response['Allow']}, and not {request.method}."
        explained = error_response(request, 405, "This address can't be opened like that", detail)
        explained["Allow"] = response["Allow"]
        return explained

    return respond
