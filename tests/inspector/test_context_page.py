from playwright.sync_api import expect

from tests.support.traffic import calls, chat, result, tool_schema, user

HOSTILE = "<img src=x onerror='owned=1'>" + "long" * 60


def test_the_chart_the_largest_items_and_the_idle_tools(tracer, page):
    names = [*(f"tool_{number}" for number in range(8)), HOSTILE]
    tools = {"tools": [*map(tool_schema, [*names, "idle"])]}
    called = calls(*((f"call_{name}x", name, "{}") for name in names))
    results = [result(f"call_{name}x", name * 30) for name in names]
    tracer.load(
        chat([user("Go")], called, tools), chat([user("Go"), called, *results], "Ok", tools)
    )
    url = tracer.serve("ui").url
    page.set_viewport_size({"width": 380, "height": 700})
    page.goto(f"{url}/-/tracer/r1/context")
    expect(page.locator("main")).to_contain_text("Shares are estimates")
    expect(page.locator(".legend")).to_contain_text("all others")
    expect(page.locator("#largest tbody tr").first).to_contain_text("<img src=x")
    expect(page.locator("#unused .name")).to_have_text(["idle"])
    heights = page.locator(".stack").last.evaluate(
        "bar => [bar.clientHeight, [...bar.children].reduce((sum, i) => sum + i.offsetHeight, 0)]"
    )
    assert heights[0] > 100 and abs(heights[0] - heights[1]) < 5
    assert page.evaluate("[window.owned, document.documentElement.scrollWidth]") == [None, 380]
    assert page.request.get(f"{url}/-/tracer/r9/context").status == 404
