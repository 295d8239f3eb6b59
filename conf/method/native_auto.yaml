name: native_auto
