#!/usr/bin/env python3
"""Mails a notice to the job's owner. Use it with:

    berth serve --notify-command 'python3 /etc/berth/notify-mail.py example.org'

The user "ana" then gets mail at ana@example.org. Without a domain, the mail goes to the local
account. A user whose name is an address, as from OIDC, gets it there.
"""

import json
import os
import re
import subprocess
import sys
from email.header import Header
from email.mime.text import MIMEText

notice = json.load(sys.stdin)
address = notice["owner"]
if "@" not in address and len(sys.argv) > 1:
    address += "@" + sys.argv[1]
if not re.fullmatch(r"\w[\w.+-]*(@[\w.-]+)?", address, re.ASCII):
    sys.exit(f"{address!r} is not a mail address")

member = notice["member"]
facts = {
    "Queue": notice["queue"],
    "Job set": notice["job_set"],
    "Node": member["node"],
    "Reason": member["reason"],
    "More": f"berth show {member['short_id']}",
}
lines = [notice["summary"], "", *(f"{name}: {value}" for name, value in facts.items() if value)]

mail = MIMEText("\n".join(lines) + "\n", "plain", "utf-8")
mail["To"] = address
# The summary has the job's name, which a user chose. Encoded, it cannot be read as another header.
mail["Subject"] = Header(f"[berth] {notice['summary']}", "utf-8")
mail["Auto-Submitted"] = "auto-generated"

os.environ["PATH"] = os.environ.get("PATH", os.defpath) + ":/usr/sbin"
sys.exit(subprocess.run(["sendmail", "-i", "--", address], input=mail.as_bytes()).returncode)
