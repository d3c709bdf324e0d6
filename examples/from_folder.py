"""Search a folder of pictures once: python from_folder.py FOLDER [SOCKET]

To follow a camera that keeps adding to a folder, use `[watch]` in the daemon's config instead.
"""

import sys
from pathlib import Path

from uav_runtime import Client

with Client(*sys.argv[2:]) as client:
    for path in sorted(Path(sys.argv[1]).iterdir()):
        if path.suffix.lower() in (".jpg", ".jpeg"):
            result = client.run("anomaly", path)
            print(path.name, result.route, len(result.output["detections"]) if result.status == "ok" else result.error)
