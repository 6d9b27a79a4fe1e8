#!/usr/bin/env python3
"""Posts a notice to a chat's incoming webhook, in Slack's format. Use it with:

    berth serve --notify-command 'python3 /etc/berth/notify-chat.py /etc/berth/webhook-url'

The URL is a secret, so it is read from a file, and does not show in `ps`. Everyone in the channel
sees the names of all jobs that ask for notices.
"""

import html
import json
import sys
import urllib.request
from pathlib import Path

if len(sys.argv) != 2:
    sys.exit("usage: notify-chat.py FILE_WITH_THE_URL")

notice = json.load(sys.stdin)
# A user chose the job's name. Escaped and set as code, it can be neither a link nor a mention.
text = html.escape(f"{notice['owner']}: {notice['summary']}", quote=False).replace("`", "'")
request = urllib.request.Request(
    Path(sys.argv[1]).read_text().strip(),
    json.dumps({"text": f"`{text}`"}).encode(),
    {"Content-Type": "application/json"},
)
try:
    urllib.request.urlopen(request, timeout=20).close()
except OSError as error:
    sys.exit(f"the webhook failed: {error}")
