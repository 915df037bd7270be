import socket

from tracer.server.listeners import listen


def test_small_events_do_not_wait_for_an_acknowledgement():
    with listen("127.0.0.1", 0) as server, socket.create_connection(server.getsockname()):
        accepted, _ = server.accept()
        with accepted:
            assert accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
