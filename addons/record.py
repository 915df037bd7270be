"""Record LLM traffic from mitmproxy itself: mitmdump -s addons/record.py"""

from tracer.proxy.script import RecordScript

addons = [RecordScript()]
