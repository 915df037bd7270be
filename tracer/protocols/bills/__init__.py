"""A bill lists what a provider charges for in an exchange. `analysis.cost` puts prices to it."""

from tracer.protocols.bills import endpoints, model_calls
from tracer.protocols.bills.bill import Bill
from tracer.protocols.steps.step import Step

# An application's own back end answers these. Its calls to a model have their own bills.
_FREE_PROTOCOLS = ("ag-ui",)


def bill_of(step: Step) -> Bill | None:
    """Return a step's bill, or None if it is free, as an upload, a token count or a tool is."""
    if step.protocol in _FREE_PROTOCOLS:
        return None
    return model_calls.read(step) if step.codec else endpoints.read(step)
