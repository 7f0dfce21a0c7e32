"""Uses a redis-py lock as interop_test.cpp asks: redis_py_peer.py URL try|abandon|count [ROUNDS]"""

import sys

import redis

url, task = sys.argv[1:3]
server = redis.Redis.from_url(url)

if task == "try":
    # Holds the lock, if it is free, until standard input ends.
    lock = server.lock("name", timeout=60)
    if lock.acquire(blocking=False):
        print("held", flush=True)
        sys.stdin.read()
        lock.release()
    else:
        print("busy")
elif task == "abandon":
    # By default, the lock never expires.
    server.lock("name").acquire()
else:
    for _ in range(int(sys.argv[3])):
        with server.lock("name", timeout=60, sleep=0.001):
            server.set("count", int(server.get("count")) + 1)
