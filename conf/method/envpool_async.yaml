name: envpool_async
