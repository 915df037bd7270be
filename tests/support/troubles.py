"""A session in which things go wrong, for searching and filtering."""

from tests.support.traffic import NEW_YEAR, ask, chat, exchange, user, weather_loop

OPENAI, ANTHROPIC = "https://api.openai.com/v1", "https://api.anthropic.com/v1"


def troubles():
    """r1 fails and is retried, r2 searches the web, e4 is in no run, and r3 never gets a result."""
    url = f"{OPENAI}/chat/completions"
    page = {
        "type": "web_search_result",
        "title": "The old heronry",
        "url": "https://birds.test/a",
        "encrypted_content": "Eqgfunreadable",
    }
    content = [
        {"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {"query": "x"}},
        {"type": "web_search_tool_result", "tool_use_id": "srv_1", "content": [page]},
        {"type": "text", "text": "By the lake."},
    ]
    usage = {"input_tokens": 100, "cache_read_input_tokens": 900, "output_tokens": 10}
    searched = {"content": content, "stop_reason": "end_turn", "usage": usage}
    later = {"started_at": NEW_YEAR + 86400}
    return [
        exchange(ask(user("Hello")), {"error": {"message": "Slow down"}}, url, http_status=429),
        chat([user("Hello")], "Hi", url=url),
        exchange(
            ask(user("Where do they nest?"), model="claude-sonnet-4-5"),
            searched,
            f"{ANTHROPIC}/messages",
        ),
        exchange(
            {"model": "text-embedding-3-small", "input": "a"},
            {"error": {"message": "No quota is left"}},
            f"{OPENAI}/embeddings",
            http_status=402,
            **later,
        ),
        weather_loop(url=url, **later)[0],
    ]
