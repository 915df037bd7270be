"""These quick tests are skipped on Windows. Each is named by the start of its id."""

ON_WINDOWS = {
    "it runs a POSIX shell or sed": [
        "cli/test_reading.py::test_a_newcomers_slip_is_named[replay last sh",
        "cli/test_record_and_replay.py::test_the_command_owns_stdin_stdout_and_the_exit_code",
        "cli/test_record_and_replay.py::test_a_key_in_dotenv_is_left_to_it_only_where",
        "cli/test_review.py::test_git_gives_the_old_side_and_the_checkout_is_left_alone",
        "clients/test_node.py",
        "proxy/test_clients.py::test_the_variables_for_another_shell",
        "replay/test_resend.py::test_the_answer_is_a_variant_beside_the_original",
    ],
    "it uses a POSIX signal": [
        "clients/test_pytest_server.py::test_if_the_server_dies_the_tests_fail_with_its_last_words",
        "replay/test_rerun.py::test_ctrl_c_keeps_what_is_done",
        "store/test_durability.py::test_a_command_sees_the_calls_that_a_running_recorder",
        "store/test_open_streams.py::test_hundreds_that_connect_at_once_are_all_let_in",
    ],
    "Windows has no modes of files": [
        "formats/test_exports.py::test_an_export_is_as_private_as_the_database",
        "proxy/test_access.py::test_the_database_and_the_authority_are_private",
    ],
    "it makes a symbolic link, which needs a special right": [
        "cli/test_redact.py::test_links_are_followed_and_drafts_go",
        "sessions/test_api.py::test_a_recording_cannot_lie_outside_the_folder",
    ],
    "Windows removes no folder that holds an open file": [
        "store/test_durability.py::test_a_database_that_is_removed_meanwhile_is_made_again",
        "store/test_durability.py::test_a_recorder_gets_its_log_though_another_opener_clears",
    ],
    "it needs a file with a name that Windows reserves": [
        "clients/test_other_systems.py::test_a_node_test_named_like_a_device",
        "clients/test_other_systems.py::test_a_python_test_named_like_a_device",
    ],
    "Windows finds a name too long only when it is written": [
        "sessions/test_api.py::test_a_mistake_in_opening_is_named[asked6-too long",
    ],
}
UNDER_WINE = {
    "Wine lacks a socket option that Node's fetch sets": [
        "formats/test_exports.py::test_npms_client_plays_runs_from_the_replay_server",
        "proxy/test_gemini_cli.py::test_node_sees_no_base_url_of_ours",
    ],
}
