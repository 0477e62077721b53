name: taxis
profile: corrie
flags:
  send_anonymous_usage_stats: false
