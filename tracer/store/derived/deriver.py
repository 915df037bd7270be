"""The deriver works out a raw exchange's outcome, and its place in a run."""

import logging

from tracer.analysis import findings, links
from tracer.analysis.cost import cost_of
from tracer.matching.likeness import Likenesses
from tracer.model.messages import Request, Usage
from tracer.protocols.bills import bill_of
from tracer.protocols.clients import is_aside
from tracer.protocols.steps.step import Step
from tracer.settings import Settings
from tracer.store.derived import answers, placement, tool_calls, tool_exchanges
from tracer.store.derived.arrears import Arrears
from tracer.store.derived.tool_calls import Place
from tracer.store.derived.transcript import Transcript
from tracer.store.sqlite.cipher import errors
from tracer.store.sqlite.database import Database, Row
from tracer.store.wire import Wire

log = logging.getLogger(__name__)

_COUNTS = [name for name in Usage.model_fields if name not in ("extra", "total_tokens")]


class Deriver:
    def __init__(self, db: Database, wire: Wire, settings: Settings) -> None:
        self.db, self.wire, self.prices = db, wire, settings.prices
        self.likenesses = Likenesses(settings)
        self._histories = links.Histories()
        self.arrears = Arrears(db)
        self._transcript = Transcript(db, wire, self.arrears.unindexed)

    def derive(self, row: Row, step: Step, placed: bool) -> Row:
        """Return `row` with its place. If it is already `placed`, only update its answer."""
        self.db.execute("savepoint derive")
        try:
            derived = row if placed else self._place(row, step)
            self._answer(derived, step)
        except errors(name="OperationalError"):
            raise
        except Exception as error:
            # A fault in the analysis must not cost the raw exchange.
            self.db.execute("rollback to derive")
            problem = f"indexing failed with {type(error).__name__}"
            log.warning("Exchange e%d is stored raw: %s.", row["id"], problem)
            known = {"status": step.status, "url": step.exchange.url, "problem": problem}
            self.db.update("exchanges", row["id"], method=step.exchange.method, **known)
            derived = row
        self.db.execute("release derive")
        return derived

    def _place(self, row: Row, step: Step) -> Row:
        """Put an exchange in its thread and run, and store what its request adds."""
        db, codec, request = self.db, step.codec, step.request
        if not (codec and request and codec.conversational) or step.is_poll or is_aside(request):
            return {**row, "thread_id": None, "run_id": None}
        link, thread_id, run_id = placement.place(db, row, step.exchange, request, self._histories)
        placed = {
            "thread_id": thread_id,
            "run_id": run_id,
            "parent_id": link.parent and link.parent.id,
            "link_reason": link.reason,
            "relation": link.relation,
            "retry_of": link.repeats.id if link.repeats and link.relation == "retry" else None,
            "toolset_id": self._transcript.toolset(row["session_id"], step, request, link),
        }
        db.update("exchanges", row["id"], **placed)
        place = Place(row["id"], run_id, thread_id)
        db.insert(
            "link_states",
            exchange_id=row["id"],
            began=step.exchange.started_at,
            request_history=link.history,
            attempt=link.attempt,
            expects_results=link.relation != "variant" and findings.expects_results(codec, request),
            last_message_id=self._transcript.add_request(place, step, request, link),
        )
        if not (link.parent or link.relation):
            asked = "\n".join(m.text for m in request.messages[-2:] if m.role == "user")
            tool_calls.adopt_by_input(db, place, row["session_id"], asked)
        return row | placed

    def _outcome(self, step: Step) -> Row:
        response, error = step.response, step.error
        bill = bill_of(step)
        cost, usage = cost_of(step, self.prices, bill), bill.usage if bill else step.usage
        return {
            "status": step.status,
            "model": step.model or (bill.models[0] if bill and bill.models else None),
            "finish_reason": response.finish_reason if response else None,
            "error": error.message if error else None,
            "billed": bill is not None,
            "cost": cost.dollars,
            "cost_is_floor": cost.is_floor,
            **{name: getattr(usage, name) for name in _COUNTS},
        }

    def _answer(self, row: Row, step: Step) -> None:
        exchange = step.exchange
        query = "select id from exchanges where uid = ?"
        origin = exchange.origin and self.db.value(query, exchange.origin)
        outcome = self._outcome(step)
        self.db.update(
            "exchanges",
            row["id"],
            **outcome,
            provider=step.provider,
            protocol=step.protocol,
            method=exchange.method,
            url=exchange.url,
            http_status=exchange.http_status,
            streamed=step.streamed,
            first_token_ms=step.first_token_ms,
            duration_ms=exchange.duration_ms,
            tokens_per_second=step.tokens_per_second,
            problem=step.problem,
            replayed=exchange.replayed,
            origin_id=origin,
            code="\n".join(exchange.code) or None,
        )
        # While a stream is open, the model may still be known only by the request's name for it.
        is_a_tools = step.tool or (step.is_outside and not (step.is_socket or outcome["billed"]))
        if step.provider and not is_a_tools and (step.status != "streaming" or step.is_socket):
            used = step.provider, outcome["model"] or "", row["session_id"]
            self.db.execute("insert or ignore into models_used values (?, ?, ?)", *used)
        if outcome["billed"] and step.status != "streaming":
            answers.note(self.db, self.likenesses, row, step)
        if step.tool:
            tool_exchanges.hang(self.db, row, step, step.tool)
        elif is_a_tools:
            tool_exchanges.hang_outside(self.db, row, step)
        elif step.is_poll:
            self._count_with_its_job(row, step)
        elif row["run_id"] is not None and step.request:
            self._tell(row, step, step.request)

    def _count_with_its_job(self, row: Row, poll: Step) -> None:
        """Give a poll's answer to its background job, which is one step however often polled."""
        key = links.key("response", poll.call.path.rpartition("/")[2])
        job = placement.first_to_leave(self.db, row["session_id"], key)
        if job is None or job["id"] == row["id"]:
            placement.leave_keys(self.db, row, [key])
            return
        place = {"poll_of": job["id"], "thread_id": job["thread_id"], "run_id": job["run_id"]}
        uncounted = dict.fromkeys((*_COUNTS, "cost")) | {"cost_is_floor": False}
        self.db.update("exchanges", row["id"], **place, **uncounted)
        unfinished = job["finish_reason"] in (None, "other")
        if unfinished and poll.status != "streaming" and poll.response and poll.response.choices:
            asked = Step(self.wire.read(job["id"]))
            waited = (poll.exchange.started_at - asked.exchange.started_at) * 1000
            duration = round(waited + (poll.exchange.duration_ms or 0), 1) or None
            self.db.update("exchanges", job["id"], **self._outcome(poll), duration_ms=duration)
            if job["run_id"] is not None and asked.request:
                self._tell(job, poll.replace(duration_ms=duration, chunks=[]), asked.request)

    def _tell(self, row: Row, step: Step, request: Request) -> None:
        """Put the answer into its conversation, and note that its run has changed."""
        db = self.db
        state = db.rows("select * from link_states where exchange_id = ?", row["id"])[0]
        self._transcript.set_answer(row, step, request, state["last_message_id"])
        if step.status != "streaming":
            self._leave_keys(row, state, step, request)
        # The parent shows the results that this step brought, so for a reader it has changed too.
        self.arrears.note_change(row["run_id"], row["id"], row["parent_id"])
        steps = """select count(*) from (
            select 1 from exchanges join link_states on exchange_id = id
            where run_id = ? limit ?)"""
        too_many = findings.LONG_RUN + 1
        if state["ended"] is None and db.value(steps, row["run_id"], too_many + 1) == too_many:
            query = "select max(id) from exchanges where run_id = ? and poll_of is null"
            at = {"exchange_id": db.value(query, row["run_id"]), "run_id": row["run_id"]}
            tool_calls.add_finding(db, at, findings.long_run())

    def _leave_keys(self, row: Row, state: Row, step: Step, request: Request) -> None:
        keys, history = [state["attempt"]], state["request_history"]
        if step.response and step.status != "failed":
            keys += links.answer_keys(request, step.response, history)
            history = links.extend(history, step.response.message)
        # A client can act on an answer before the stream has ended, or before we see it hang up.
        duration = step.exchange.duration_ms or 0
        answered = duration if step.first_token_ms is None else step.first_token_ms
        answered_at, ended = (state["began"] + ms / 1000 for ms in (answered, duration))
        self.db.update("link_states", row["id"], history=history, answered=answered_at, ended=ended)
        # No application saw a variant, so none continues it.
        placement.leave_keys(self.db, row, [] if row["relation"] == "variant" else keys)
