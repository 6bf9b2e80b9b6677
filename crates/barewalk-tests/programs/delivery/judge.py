"""Prints what Sentry's own code makes of the event on standard input, given a debug file."""

import json
import sys

from sentry_relay.processing import StoreNormalizer
from symbolic import Archive, normalize_debug_id

event = StoreNormalizer(remove_other=True).normalize_event(json.load(sys.stdin))
debug_file = next(iter(Archive.open(sys.argv[1]).iter_objects()))
cache = debug_file.make_symcache()
images = {normalize_debug_id(it["debug_id"]): it for it in event["debug_meta"]["images"]}
image = images[debug_file.debug_id]
functions = []
frames = event["exception"]["values"][0]["stacktrace"]["frames"]
for depth, frame in enumerate(reversed(frames)):
    offset = int(frame["instruction_addr"], 16) - int(image["image_addr"], 16)
    if 0 <= offset < image["image_size"]:
        functions += [place.symbol for place in cache.lookup(offset - min(depth, 1))]
print(json.dumps({"event": event, "functions": functions}))
