"""The ways to use Berth, and the bare engine, all driven by the same verbs.

| Verb | Argument | Outcome |
|---|---|---|
| create, fork | for fork, a count | the new ids, with commas between |
| kill | such ids | |
| run_in | such ids, a space, and a command for each | their output |
| info, list, set_timeout, metrics, pause, resume | for list, how many there are | any text |
| snapshot | | its id |
| rollback, delete_snapshot | that id | |
| run, run_code | a command, or code | its output |
| write, write_folder | a path, both among the inputs and in the guest's home | |
| read, list_folder | a path in the guest's home | its text, or its names |
| fetch | a port | the reply's body |
| open_terminal, press, close_terminal | for press, a key, whose echo it waits for | |
| create_watcher, poll_watcher, remove_watcher | for the first, a folder | a poll's events |
| open_watch, write_watched, close_watch | a folder, or a file to write and await in the stream | |
| build_template | a folder among the inputs, which is also its name | |
| template_exists, list_templates | for the first, a name | true or false, or their names |
| set_secret, delete_secret, list_secrets | a name | for the last, their names |
"""
