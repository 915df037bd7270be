"""Answers and their headers are compressed against this text, which most of them contain.

Stored answers refer to these bytes by position, so not one of them may ever change.
"""

HEAD = (
    b'["user-agent","OpenAI/Python "],["x-stainless-lang","python"],'
    b'["x-stainless-package-version","],["x-stainless-os","Linux"],["x-stainless-arch","x64"],'
    b'["x-stainless-runtime","CPython"],["x-stainless-runtime-version","3.1'
    b'["x-stainless-async","false"],["x-stainless-retry-count","0"],'
    b'["anthropic-version","2023-06-01"],["x-api-key","[REDACTED]"],["anthropic-beta","'
    b'["accept","application/json"],["connection","keep-alive"],["cache-control","no-cache"],'
    b'["x-request-id","req_"],["x-ratelimit-remaining-requests","x-ratelimit-limit-tokens","'
    b'"https://api.anthropic.com/v1/messages","https://api.openai.com/v1/responses",'
    b'{"started_at":17,"url":"http://127.0.0.1:/v1/chat/completions","request_headers":[["host","'
    b'"],["accept-encoding","gzip, deflate"],["content-length","'
    b'"],["content-type","application/json"],["authorization","[REDACTED]"]],"http_status":200,'
    b'"response_headers":[["date"," GMT"],["content-type","text/event-stream; charset=utf-8"],'
    b'["transfer-encoding","chunked"]],"duration_ms":,"ending":"closed","surroundings":{"folders":'
    b',"chunk_bytes":[],"chunk_waits":['
)
BODY = (
    b'event: message_start\ndata: {"type":"message_start","message":{"id":"msg_","type":"message",'
    b'"role":"assistant","model":"claude-","content":[],"stop_reason":null,"stop_sequence":null,'
    b'"usage":{"input_tokens":,"cache_creation_input_tokens":0,"cache_read_input_tokens":0,'
    b'event: content_block_start\ndata: {"type":"content_block_start","index":0,"content_block":'
    b'event: content_block_delta\ndata: {"type":"content_block_delta","index":0,"delta":'
    b'{"type":"text_delta","text":"{"type":"input_json_delta","partial_json":"'
    b'event: content_block_stop\ndata: {"type":"content_block_stop","index":0}\n\n'
    b'event: message_delta\ndata: {"type":"message_delta","delta":{"stop_reason":"end_turn",'
    b'event: message_stop\ndata: {"type":"message_stop"}\n\n'
    b'event: response.created\ndata: {"type":"response.created","sequence_number":0,"response":'
    b'{"id":"resp_","object":"response","created_at":17,"status":"in_progress","output":['
    b'event: response.output_item.added\ndata: {"type":"response.content_part.done",'
    b'event: response.output_text.delta\ndata: {"type":"response.output_text.delta",'
    b'"item_id":"msg_","output_index":0,"content_index":0,"delta":"","logprobs":[],"obfuscation":"'
    b'{"type":"output_text","annotations":[],event: response.completed\n'
    b'{"candidates": [{"content": {"parts": [{"text": "}],"role": "model"},"finishReason": "STOP",'
    b'"usageMetadata": {"promptTokenCount": ,"candidatesTokenCount": ,"totalTokenCount": '
    b'data: {"id":"chatcmpl-","object":"chat.completion.chunk","created":17,"model":"gpt-",'
    b'"service_tier":"default","system_fingerprint":"fp_","choices":[{"index":0,"delta":'
    b'{"content":""},"logprobs":null,"finish_reason":null}],"usage":null}\n\n'
    b'{"tool_calls":[{"index":0,"id":"call_","type":"function","function":{"name":"","arguments":"'
    b'"usage":{"prompt_tokens":,"completion_tokens":,"total_tokens":,"prompt_tokens_details":'
    b'{"cached_tokens":0,"audio_tokens":0},"completion_tokens_details":{"reasoning_tokens":0,'
    # Servers that are written in Python put spaces between.
    b'data: {"id": "chatcmpl-", "object": "chat.completion.chunk", "created": 17, "model": "", '
    b'"choices": [{"index": 0, "delta": {"content": " "}, "finish_reason": null}]}\n\n'
    b'{"tool_calls": [{"index": 0, "id": "call_", "type": "function", "function": {"name": "", '
    b'"arguments": "{\\""}}]}, "finish_reason": "tool_calls"}]}\n\n'
    b'"choices": [], "usage": {"prompt_tokens": , "completion_tokens": }}\n\ndata: [DONE]\n\n'
)
