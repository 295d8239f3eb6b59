name: process_numa
