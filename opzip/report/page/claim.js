// The support claim, in a report that was given a profile.

const claimTemplate = document.getElementById("claim");
if (claimTemplate) VIEWS.set("claim", { title: "Support claim", draw: () => claimTemplate.content.cloneNode(true) });
