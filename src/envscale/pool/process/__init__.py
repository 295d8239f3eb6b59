"""The process engine: any Python env, many to a worker process, over shared memory."""
