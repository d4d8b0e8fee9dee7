//! Processes of other jobs: spawning, ports and published names.
