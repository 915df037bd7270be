from playwright.sync_api import expect

from tests.support.traffic import weather_loop


def test_a_run_reads_as_a_conversation_and_the_tables_are_described(tracer, page):
    tracer.load(*weather_loop())
    page.goto(tracer.serve("ui").url)
    page.get_by_role("link", name="What is the weather in Paris?").click()
    expect(page.locator(".step")).to_have_count(3)
    expect(page.locator(".tool").nth(1)).to_contain_text("sunny")
    page.get_by_role("link", name="Tables and SQL").click()
    page.get_by_role("link", name="tool_calls", exact=True).click()
    expect(page.locator(".metadata-description")).to_contain_text("Each call that a model made")
