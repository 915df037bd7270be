"""All that touches mitmproxy's and h11's private parts."""
