"""A run has the status of its last step, unless that step asked for a result that it never got."""

from tracer.store.sqlite.database import Database

STATUS = """(
    select case
        when e.status != 'complete' or not expects_results or not exists (
            select 1 from tool_calls
            where exchange_id = e.id and result is null and not provider_run) then e.status
        when (select ended from sessions where id = e.session_id) or exists (
            select 1 from exchanges where parent_id = e.id and relation is not 'variant')
            then 'interrupted'
        else 'waiting' end
    from exchanges e join link_states on exchange_id = e.id
    where e.run_id = runs.id order by e.id desc limit 1)"""


def settle(db: Database, run_id: int) -> None:
    """Work out a run's status again, after something outside the run has ended its wait."""
    query = f"""update runs set status = {STATUS}, revision = (select max(revision) + 1 from runs)
        where id = ?"""
    db.execute(query, run_id)
