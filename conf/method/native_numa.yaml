name: native_numa
