name: process
