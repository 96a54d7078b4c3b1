import contextlib


@contextlib.contextmanager
def watched_page(browser):
    """An offline page that must log no error, and ask for nothing but the file that it opens."""
    problems = []

    def on_request(request):
        is_the_page = request.is_navigation_request() and request.frame == page.main_frame
        if not (is_the_page and request.url.startswith("file:")):
            problems.append(f"requested {request.url}")

    def on_message(message):
        if message.type == "error":
            problems.append(f"logged {message.text}")

    with browser.new_context(offline=True, viewport={"width": 1100, "height": 900}) as context:
        page = context.new_page()
        context.on("request", on_request)
        page.on("console", on_message)
        page.on("pageerror", lambda error: problems.append(f"threw {error}"))
        page.on("websocket", lambda socket: problems.append(f"connected to {socket.url}"))
        yield page
        page.evaluate("0")  # A round trip delivers the events still on their way.
    assert not problems, problems
