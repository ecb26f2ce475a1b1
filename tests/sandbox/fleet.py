"""A kubeconfig with several contexts, which all lead to one control plane unless told otherwise."""

import yaml


def fleet_kubeconfig(plane, contexts):
    """Each context can set its own server, user and namespace."""
    document = {"apiVersion": "v1", "kind": "Config", "clusters": [], "users": [], "contexts": []}
    for name, own in contexts.items():
        cluster = {
            "server": own.get("server", plane.url),
            "certificate-authority": str(plane.authority.certificate),
        }
        user = own.get("user", {"token": plane.tokens["admin"]})
        context = {"cluster": name, "user": name, "namespace": own.get("namespace")}
        document["clusters"].append({"name": name, "cluster": cluster})
        document["users"].append({"name": name, "user": user})
        document["contexts"].append({"name": name, "context": context})
    path = plane.folder / "fleet"
    path.write_text(yaml.safe_dump(document))
    return path
