import time


def size(payload):
    time.sleep(0.02)
    return {"size": len(payload)}
