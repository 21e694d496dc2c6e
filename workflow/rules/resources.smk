# Gives every rule its threads, resources and group from neuroworld/plan/resources.py.
# Include it last. --set-threads, --set-resources and --groups still have the last word.


# These use the network or take seconds, so on a cluster they stay on the login node.
localrules:
    prepare,
    stage,
    fetch_atlas,
    fetch_backbone,
    fetch_literature,
    paper_tables,
    report,


# The `machine_*` resources limit a local run, whatever --cores says. Cluster jobs claim none.
for name, limit in MACHINE.items():
    if name not in workflow.global_resources:
        workflow.register_resource(name, limit)

for working in (each for each in workflow.rules if each.shellcmd):
    given = workflow.resource_settings
    asked = rule_resources(working.name, working.resources)
    if working.name in given._parsed_overwrite_threads:
        del asked["_cores"]
    working.resources.update(asked)
    working.resources.update(given._parsed_overwrite_resources.get(working.name, {}))
    working.group = rule_group(working.name)
