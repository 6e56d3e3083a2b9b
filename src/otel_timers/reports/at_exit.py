def print_report(document, trace_ids):
    print(trace_ids)
