name: envpool_numa
