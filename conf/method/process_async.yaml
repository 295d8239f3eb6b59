name: process_async
