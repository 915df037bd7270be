from datetime import UTC, datetime

import pytest
from genai_prices import Usage
from genai_prices.data_snapshot import get_snapshot

from tracer.analysis.cost.lists import Listed
from tracer.analysis.cost.prices import by_the_list

WHEN = datetime(2026, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize("sent", [5000, 200_000, 200_001])
@pytest.mark.parametrize("cached", [{}, {"cache_read_tokens": 900, "cache_write_tokens": 70}])
def test_the_quick_sum_is_that_of_the_price_list_in_every_tier(sent, cached):
    counts = {"input_tokens": sent, "output_tokens": 100, **cached}
    [provider] = [each for each in get_snapshot().providers if each.id == "anthropic"]
    for model in provider.models:
        listed = model.calc_price(Usage(**counts), provider, genai_request_timestamp=WHEN)
        cost = by_the_list(Listed(provider, model), counts, {}, WHEN)
        assert cost.dollars == pytest.approx(float(listed.total_price))
