/* QDLDL's build would generate this header. No source that a workload uses reads its macros. */
