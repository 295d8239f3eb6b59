name: envpool_sync
