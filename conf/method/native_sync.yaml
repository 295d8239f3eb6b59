name: native_sync
