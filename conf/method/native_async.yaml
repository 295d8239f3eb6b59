name: native_async
