"""Moments, as people say them."""

import time


def ago(moment: float) -> str:
    minutes = int(time.time() - moment) // 60
    if minutes >= 14 * 24 * 60:
        return time.strftime("%Y-%m-%d", time.localtime(moment))
    if minutes >= 48 * 60:
        return f"{minutes // (24 * 60)} days ago"
    return f"{minutes // 60} h ago" if minutes >= 60 else f"{minutes} min ago" if minutes > 0 else "just now"
