"""The request headers that change what a server does."""

import re

BEHAVIOUR_HEADERS = re.compile(
    r"anthropic-beta|openai-beta|x-amzn-bedrock-(guardrail.*|trace|performanceconfig-.*)",
    re.IGNORECASE,
)
