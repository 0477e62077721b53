corrie:
  target: lake
  outputs:
    lake:
      type: corrie
      url: "{{ env_var('CORRIE_URL') }}"
      token: "{{ env_var('CORRIE_TOKEN') }}"
      branch: "{{ env_var('BRANCH') }}"
      schema: marts
      threads: 3
